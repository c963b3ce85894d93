"""The lock under which models are traced and their weights packed. Binding and running never take it."""

import os
import threading

planning = threading.RLock()

# A fork waits for it, so that a child never inherits half a plan, or half an import of an operator.
os.register_at_fork(before=planning.acquire, after_in_parent=planning.release, after_in_child=planning.release)
