"""The checks that `doctor` runs. They try things for real, and give a fix for each failure."""
