"""Where a pod or a group should go, and who should leave for it. Nothing here changes anything."""
