//! Holds the world against real runs.
