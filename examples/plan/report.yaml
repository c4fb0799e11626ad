apiVersion: v1
kind: Pod
metadata: {name: report}
spec:
  containers:
    - {name: main, image: pause, resources: {requests: {cpu: 5}}}
