"""Preprocessing, registration and parcellation of images."""
