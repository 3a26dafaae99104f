name: keeper
instruction: Keep notes for {user:name?}.
tools:
  - name: save_note
  - name: preload_memory
