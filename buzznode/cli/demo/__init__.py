"""The demo: two scripted agents on a throwaway node."""
