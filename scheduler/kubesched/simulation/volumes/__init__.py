"""Stand-ins for the PersistentVolume controller and the storage drivers."""
