"""The regularised extreme learning machine (RELM) as the MA-RELM paper of Jin, Liu, Zhao and Yu has it."""
