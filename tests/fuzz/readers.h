#pragma once

// Runs every command and route that reads a trace. Each may answer or refuse.
void read_every_way(const char *path);
