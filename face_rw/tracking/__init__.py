"""Ids, matching, the search budget and smoothing, for the image and the depth pipeline alike."""
