package brownout

import (
	"errors"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"brownout.example/brownout/brownoutv1"
)

const entryName = "brownout"

// WrapConfig puts a private target in front of a cluster. Give the target's Config to the code
// under test, and keep the original for assertions.
func (s *Server) WrapConfig(t testing.TB, original *rest.Config) *Target {
	t.Helper()
	upstream, err := upstreamKubeconfig(original)
	must(t, "read the rest.Config", err)
	target, written := s.addTarget(t, &brownoutv1.AddTargetRequest{Kubeconfig: upstream})
	kubeconfig, err := clientcmd.Load(written)
	must(t, "read the target's kubeconfig", err)
	cluster, user := kubeconfig.Clusters[entryName], kubeconfig.AuthInfos[entryName]

	target.Config = rest.CopyConfig(original)
	target.Config.Host, target.Config.Proxy, target.Config.Dial = cluster.Server, nil, nil
	target.Config.TLSClientConfig = rest.TLSClientConfig{
		CAData: cluster.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		NextProtos: original.NextProtos,
	}

	target.Kubeconfig = save(t, written, original)
	target.directKubeconfig = save(t, upstream, original)
	return target
}

// save writes a kubeconfig to a file, with the credentials that stay on this side: the server reads
// no file and runs no program for a caller.
func save(t testing.TB, text []byte, original *rest.Config) string {
	t.Helper()
	kubeconfig, err := clientcmd.Load(text)
	must(t, "read a kubeconfig", err)
	user := kubeconfig.AuthInfos[entryName]
	user.TokenFile, user.Exec, user.AuthProvider = original.BearerTokenFile, original.ExecProvider, original.AuthProvider
	user.Impersonate, user.ImpersonateUID = original.Impersonate.UserName, original.Impersonate.UID
	user.ImpersonateGroups, user.ImpersonateUserExtra = original.Impersonate.Groups, original.Impersonate.Extra
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, "write a kubeconfig", clientcmd.WriteToFile(*kubeconfig, path))
	return path
}

func upstreamKubeconfig(original *rest.Config) ([]byte, error) {
	if original.Transport != nil {
		return nil, errors.New("it has a Transport of its own; give TLS settings instead")
	}
	config := rest.CopyConfig(original)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(api.Config{
		CurrentContext: entryName,
		Contexts:       map[string]*api.Context{entryName: {Cluster: entryName, AuthInfo: entryName}},
		Clusters: map[string]*api.Cluster{entryName: {
			Server: server.String(), TLSServerName: config.ServerName,
			CertificateAuthorityData: config.CAData, InsecureSkipTLSVerify: config.Insecure,
		}},
		AuthInfos: map[string]*api.AuthInfo{entryName: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
			Token: config.BearerToken, Username: config.Username, Password: config.Password,
		}},
	})
}
