"""What follows an attempt that binds nothing: reporting, requeueing and evictions."""
