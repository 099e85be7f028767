---
gateways:
  vars:
    softsense_kit: /home/me/softsense-kit # made by `softsense kit`
    softsense_sites: /home/me/sites # a folder for each host, with its gateway.toml, models and keys; optional
  hosts:
    unit1:
      ansible_host: unit1.example
    unit2:
      ansible_host: unit2.example
      softsense_kit: /home/me/softsense-kit-armv7
