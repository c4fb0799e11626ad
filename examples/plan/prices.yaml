# By node.kubernetes.io/instance-type, in any one unit.
small: 140
large: 270
