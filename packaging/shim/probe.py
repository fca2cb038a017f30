# Describes this interpreter on the last line of stdout, without importing GAIA.
import sys

if sys.path[0] == "":
    del sys.path[0]  # the working folder is no part of the environment

import importlib.util
import json
import os
import site
import sysconfig

gaia = importlib.util.find_spec("gaia")
folders = (gaia and gaia.submodule_search_locations) or []
sites = [sysconfig.get_path("purelib")]
if site.ENABLE_USER_SITE:
    sites.append(site.getusersitepackages())
print()
print(json.dumps({
    "executable": sys.executable,
    "supported": hasattr(sys, "orig_argv"),
    "package": next((folder for folder in folders if os.path.isdir(os.path.join(folder, "daemon"))), ""),
    "sites": sites,
}))
