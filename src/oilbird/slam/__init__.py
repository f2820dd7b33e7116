"""The back end that every sensor shares: loops, the pose graph, maps and localization in them."""
