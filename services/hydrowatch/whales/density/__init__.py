"""The call service: call density per site and window, corrected for noise masking."""
