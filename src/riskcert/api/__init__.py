"""From anyone's model and data to a problem, and from there to the answers. Free of scikit-learn."""
