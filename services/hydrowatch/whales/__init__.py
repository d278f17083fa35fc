"""The whale half: detection, localization, call density and behavioural response."""
