// hwloc asks libudev for the makes of disks, which nothing here wants to know, and loading it is a
// twentieth of a short run. Without a context hwloc calls none of the others.

// NOLINTBEGIN(readability-identifier-naming): the names are libudev's.
extern "C" {
void* udev_new() { return nullptr; }
void udev_unref() {}
void udev_device_new_from_subsystem_sysname() {}
void udev_device_get_property_value() {}
void udev_device_unref() {}
}
// NOLINTEND(readability-identifier-naming)
