"""The few networks and layers that OpenMMLab lacks."""
