"""Tables, texts and images as the arrays that learners take."""
