"""Writing files and folders without ever losing one."""
