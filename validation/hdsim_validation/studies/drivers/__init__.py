"""Studies of the drivers: do they follow, react and err as people do?"""
