---
# ansible-playbook --inventory inventory.yml fleet.yml
- name: Install or upgrade softsense, with each gateway's config and models
  hosts: gateways
  become: true
  gather_facts: false
  # One gateway first. A failure ends the run, and the installer has by then rolled that gateway back.
  serial: [1, "25%"]
  max_fail_percentage: 0
  vars:
    softsense_cache: /var/cache/softsense-kit
  tasks:
    - name: Read the checksums of the last kit that was copied
      ansible.builtin.stat:
        path: "{{ softsense_cache }}/SHA256SUMS"
        checksum_algorithm: sha1
      register: softsense_copied

    - name: Clear away another kit
      ansible.builtin.file:
        path: "{{ softsense_cache }}"
        state: absent
      when:
        - softsense_copied.stat.exists
        - softsense_copied.stat.checksum != lookup('file', softsense_kit ~ '/SHA256SUMS', rstrip=false) | hash('sha1')

    - name: Copy the kit
      ansible.builtin.copy:
        src: "{{ softsense_kit }}/"
        dest: "{{ softsense_cache }}/"
        mode: "0644"
        directory_mode: "0755"

    - name: Run the installer
      ansible.builtin.command:
        argv: [sh, "{{ softsense_cache }}/install.sh"]
      register: softsense_installer
      changed_when: "'installed already' not in softsense_installer.stdout"

    - name: Configure and start
      when: softsense_sites is defined
      block:
        - name: Copy the config, models and keys
          ansible.builtin.copy:
            src: "{{ softsense_sites }}/{{ inventory_hostname }}/"
            dest: /etc/softsense/
            owner: root
            group: softsense
            mode: "0640"
            directory_mode: "2750"
          diff: false
          register: softsense_site

        - name: Start the service
          ansible.builtin.systemd:
            name: softsense
            state: started
          register: softsense_service

        # Not a signal, since only the command says when a config is refused.
        - name: Have a running gateway read its config again
          ansible.builtin.command:
            argv: [/usr/local/bin/softsense, reload, /etc/softsense/gateway.toml]
          when: softsense_site is changed and softsense_service is not changed
          changed_when: true
