set -e
python3 -m unittest
if ! grep -q '^- ' CHANGELOG.md; then
    echo "CHANGELOG.md:1: error: add a line about this change under Unreleased"
    exit 1
fi
