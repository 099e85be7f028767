"""Stamped samples in, estimates out. Nothing here touches a socket, a clock or a file.

samples -> rows -> screen -> checks -> history -> features -> model -> correction -> estimates
"""
