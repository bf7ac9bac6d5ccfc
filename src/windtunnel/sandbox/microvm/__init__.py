"""The sandbox that is a virtual machine. The guest imports this file, so it imports nothing."""
