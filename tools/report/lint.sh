#!/bin/bash
# Lints the report's JavaScript and checks its JSDoc types.
set -euo pipefail
cd "$(dirname "$0")"
# Debian's eslint finds its modules here; a Node.js from elsewhere would not look.
NODE_PATH=/usr/share/nodejs eslint --format unix page/*.js
tsc --project .
