"""The Python around the kernel: blocks of rows, limits, the order of the methods, and confirming witnesses."""
