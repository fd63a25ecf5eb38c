"""Connecting agents: what to put in their settings, and editing those exactly and reversibly."""
