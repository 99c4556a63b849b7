"""The checkout, and the nginx and the module that RETRY_NGINX and RETRY_MODULE name."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NGINX = Path(os.environ.get("RETRY_NGINX", "/usr/sbin/nginx")).resolve()

# An empty name means that the module is compiled into nginx.
_module = os.environ.get("RETRY_MODULE", ROOT / "build/ngx_http_retry_module.so")
MODULE = str(Path(_module).resolve()) if _module else ""
LOAD_MODULE = f'load_module "{MODULE}";' if MODULE else ""
