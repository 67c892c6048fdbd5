"""Where a raw capture's pixels lie on the Earth, with numpy alone. See docs/formats/navigation.md."""
