"""Extended resources, such as `example.com/gpu: 1` in a container, that a DeviceClass serves."""
