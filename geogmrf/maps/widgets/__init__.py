"""The parts of the interactive map, made of ipywidgets and ipyleaflet."""
