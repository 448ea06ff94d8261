# Sourced by .ci/run. Puts Node.js 22 on the path, for the example agent and the MCP server from npm.

micromamba create -y -q -p "$CI_TMP/node" -c conda-forge nodejs=22 >/dev/null
mkdir "$CI_TMP/node-programs"
ln -s "$CI_TMP/node/bin/node" "$CI_TMP/node/bin/npm" "$CI_TMP/node-programs"
export PATH="$CI_TMP/node-programs:$PATH"
