"""Ground, sky and camera, forwards: from reflectance to stored values. All that it makes is modelled."""
