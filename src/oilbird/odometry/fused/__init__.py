"""A radar and a camera on one rig."""
