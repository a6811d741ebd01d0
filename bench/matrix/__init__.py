"""The verdict matrix: built-in profiles against sound and flawed subjects on five frameworks."""
