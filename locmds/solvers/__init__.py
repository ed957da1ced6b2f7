"""One file a method, from a batch to positions; and `locate`."""
