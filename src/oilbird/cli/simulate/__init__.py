"""Write a simulated recording with exact truth."""
