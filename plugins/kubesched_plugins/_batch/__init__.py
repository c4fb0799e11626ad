"""The plugins that treat a job, not a pod, as what is preempted, held for and queued."""
