"""Pages and plots made from finished results."""
