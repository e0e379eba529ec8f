"""The one trainer. It trains a stack of runs at once; a single fit is a stack of one."""
