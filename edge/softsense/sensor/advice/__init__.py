"""Advice on a dose: the least that keeps the forecast inside the limit. Start reading at `advisor.Advisor`.

It is only ever published. Nothing here, or anywhere else, writes it to a controller.
"""
