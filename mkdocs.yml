site_name: ruleout
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            merge_init_into_class: true
            docstring_section_style: list
            show_root_heading: true
            show_source: false
            show_bases: false
nav:
  - index.md
  - Guides:
      - commands.md
      - files.md
      - exports.md
      - python.md
      - examples.md
      - default.md
      - encoders.md
      - labellers.md
      - logs.md
      - estimates.md
      - predictions.md
      - costs.md
      - asking.md
      - scale.md
      - shipping.md
      - results.md
  - Research:
      - methods.md
      - reproduce.md
      - paper-results.md
  - Reference:
      - reference.md
      - model-format.md
