"""One file a method, from a batch to positions; their starts; and `locate`."""
