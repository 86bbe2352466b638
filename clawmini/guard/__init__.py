"""The rules that hold on every backend: deny lists, shell commands, and the gateway to integrations."""
