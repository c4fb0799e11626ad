"""Why a pod fits where it does, or nowhere, and what would make it fit. It changes nothing."""
