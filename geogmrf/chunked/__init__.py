"""Rasters on Dask, tile by tile. Each tile solves the whole model, and sees far data as block means."""
