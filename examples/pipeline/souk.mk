# Makes each recipe of a Makefile one task on the market:
#
#   make -j 100 -f Makefile -f souk.mk
#
# The task gets the rule's prerequisites, and brings back its target. A rule that makes more lists
# them all in SOUK_OUTPUTS. A rule that should run here, such as `clean`, needs plain make.
# Call $(shell) only outside recipes and with :=, or it would become a task too.
SOUK_OUTPUTS = $@
SHELL = souk
.SHELLFLAGS = run $(SOUK_OPTIONS) $(^:%=--input=%) $(SOUK_OUTPUTS:%=--output=%) -- sh -ec
.ONESHELL:
