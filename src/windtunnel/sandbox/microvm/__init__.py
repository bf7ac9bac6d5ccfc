"""The sandbox that is a virtual machine, on QEMU."""
