"""An async pool's tie to its event loop."""
