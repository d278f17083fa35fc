"""The acute service raises alarms within minutes: loud sound, pulses, tones, steps of gain and limits."""
